//! Refusing what a user has asked for.

/// A mistake in what was asked for. A command ends in exit status 2 for it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

impl BadInput {
    /// Blames the input for an error, in the words of that error and its causes.
    pub fn of(error: impl Into<anyhow::Error>) -> Self {
        Self(format!("{:#}", error.into()))
    }
}

/// Returns a [`BadInput`]. It takes what `format!` does.
#[macro_export]
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::BadInput(format!($($text)*)).into()) };
}
