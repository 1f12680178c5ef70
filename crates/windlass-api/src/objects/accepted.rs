//! The last spec of an object that the hub has accepted. It stays in force while a newer one is refused.

use super::{Cluster, ClusterTemplate, Network, NodePolicy, NodePool, Object};

/// An object whose spec users edit, and whose status holds the last one that was accepted.
pub trait Admitted {
    /// Whether the hub has ever accepted a spec of it.
    fn has_accepted_spec(&self) -> bool;
}

macro_rules! admitted {
    ($($kind:ident),*) => {
        $(impl Admitted for $kind {
            fn has_accepted_spec(&self) -> bool {
                self.status.as_ref().is_some_and(|status| status.accepted.is_some())
            }
        })*

        impl Object {
            /// The same object with its accepted spec, if it has been edited since.
            pub fn before_its_edit(&self) -> Option<Self> {
                match self {
                    $(Self::$kind(object) => {
                        let accepted = object.status.as_ref()?.accepted.as_deref()?;
                        let with_accepted = || $kind { spec: accepted.clone(), ..(**object).clone() }.into();
                        (*accepted != object.spec).then(with_accepted)
                    })*
                    _ => None,
                }
            }

            /// Records its present spec as accepted.
            pub fn accept(&mut self) {
                match self {
                    $(Self::$kind(object) => {
                        object.status.get_or_insert_default().accepted = Some(object.spec.clone().into());
                    })*
                    _ => {}
                }
            }
        }
    };
}
admitted!(ClusterTemplate, Cluster, NodePool, NodePolicy, Network);
