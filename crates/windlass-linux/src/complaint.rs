//! Saying a failure once, however often it repeats.

/// The last failure of something that is tried again and again.
#[derive(Default)]
pub struct Complaint(Option<String>);

impl Complaint {
    /// Notes a failure, and says whether it differs from the one before.
    pub fn is_new(&mut self, failure: &str) -> bool {
        self.0.replace(failure.into()).as_deref() != Some(failure)
    }

    /// After a success, the same failure is new again.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}
