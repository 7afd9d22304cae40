//! The types that the manifest is made of, as docs/format.md lists them.
//!
//! Their names are on disk, so none is ever renamed, and what is added has a default. They refuse a field or a variant
//! that they do not know. Nothing else in furl decides the manifest's bytes: a change to the API's types fails to
//! compile here, and leaves stored data as it is.

/// Declares a stored struct that has the same fields as a live one.
macro_rules! stored_struct {
    ($name:ident for $live:path { $($(#[$attribute:meta])* $field:ident: $type:ty,)+ }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name { $($(#[$attribute])* $field: $type,)+ }

        impl Stored for $name {
            type Live = $live;

            fn store(live: &$live) -> Result<Self> {
                Ok(Self { $($field: Stored::store(&live.$field)?,)+ })
            }

            fn load(self) -> Result<$live> {
                Ok(Self::Live { $($field: self.$field.load()?,)+ })
            }
        }
    };
}

/// Declares a stored enum whose variants a live one has too. The live one's other variants cannot be stored.
macro_rules! stored_enum {
    ($name:ident for $live:path {
        $($variant:ident $(($($item:ident: $item_type:ty),+))? $({ $($field:ident: $field_type:ty),+ })?,)+
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) enum $name { $($variant $(($($item_type),+))? $({ $($field: $field_type),+ })?,)+ }

        impl Stored for $name {
            type Live = $live;

            fn store(live: &$live) -> Result<Self> {
                use $live as Live;
                Ok(match live {
                    $(Live::$variant $(($($item),+))? $({ $($field),+ })? => {
                        Self::$variant $(($(Stored::store($item)?),+))? $({ $($field: Stored::store($field)?),+ })?
                    })+
                    #[allow(unreachable_patterns, reason = "some live enums have no other variant")]
                    _ => crate::error::invalid!("this kind of {} cannot be stored", stringify!($name)),
                })
            }

            fn load(self) -> Result<$live> {
                use $live as Live;
                Ok(match self {
                    $(Self::$variant $(($($item),+))? $({ $($field),+ })? => {
                        Live::$variant $(($($item.load()?),+))? $({ $($field: $field.load()?),+ })?
                    })+
                })
            }
        }
    };
}

mod definition;
mod expr;
mod head;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use head::{Head, Wanted, encode_head};

use crate::error::Result;

/// The stored form of a type.
trait Stored: Sized {
    type Live;

    fn store(live: &Self::Live) -> Result<Self>;
    fn load(self) -> Result<Self::Live>;
}

macro_rules! stored_as_they_are {
    ($($type:ty),+) => {$(
        impl Stored for $type {
            type Live = Self;

            fn store(live: &Self) -> Result<Self> {
                Ok(live.to_owned())
            }

            fn load(self) -> Result<Self> {
                Ok(self)
            }
        }
    )+};
}

stored_as_they_are!(bool, u8, u32, u64, i64, i128, f64, String);

impl<T: Stored> Stored for Option<T> {
    type Live = Option<T::Live>;

    fn store(live: &Self::Live) -> Result<Self> {
        live.as_ref().map(T::store).transpose()
    }

    fn load(self) -> Result<Self::Live> {
        self.map(T::load).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Live = Vec<T::Live>;

    fn store(live: &Self::Live) -> Result<Self> {
        live.iter().map(T::store).collect()
    }

    fn load(self) -> Result<Self::Live> {
        self.into_iter().map(T::load).collect()
    }
}

impl<T: Stored> Stored for BTreeMap<String, T> {
    type Live = BTreeMap<String, T::Live>;

    fn store(live: &Self::Live) -> Result<Self> {
        live.iter().map(|(name, value)| Ok((name.clone(), T::store(value)?))).collect()
    }

    fn load(self) -> Result<Self::Live> {
        self.into_iter().map(|(name, value)| Ok((name, value.load()?))).collect()
    }
}

impl<T: Stored> Stored for Box<T> {
    type Live = Box<T::Live>;

    fn store(live: &Self::Live) -> Result<Self> {
        T::store(live).map(Box::new)
    }

    fn load(self) -> Result<Self::Live> {
        T::load(*self).map(Box::new)
    }
}

/// A value that the live type keeps in an [`Arc`].
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
struct Shared<T>(T);

impl<T: Stored> Stored for Shared<T> {
    type Live = Arc<T::Live>;

    fn store(live: &Self::Live) -> Result<Self> {
        T::store(live).map(Self)
    }

    fn load(self) -> Result<Self::Live> {
        self.0.load().map(Arc::new)
    }
}
