//! Bundles: groups of ports that are one Rust type at both ends of a connection.

use super::signal::Signal;

/// Declares a struct of signals that [`ports!`](super::ports!) can use as a group of inputs or of outputs.
///
/// The values after the struct's name may be used in the fields' types and conditions. A field with a
/// condition is an `Option`. A field's doc comment becomes its port's comment in the Verilog.
///
/// ```
/// use tapegrad::hdl::{BIT, Signal, bundle, unsigned};
///
/// bundle! {
///     /// A word on its way to another unit.
///     Beat(bits: u32, has_packets: bool) {
///         valid: BIT;
///         data: unsigned(bits);
///         /// This word ends its packet.
///         last: BIT, if has_packets;
///     }
/// }
///
/// fn beat<'m>(valid: Signal<'m>, data: Signal<'m>) -> Beat<'m> {
///     Beat { valid, data, last: None }
/// }
/// ```
///
/// A bundle with a field left out does not compile, even if that field is optional.
///
/// ```compile_fail,E0063
/// # use tapegrad::hdl::{BIT, Signal, bundle};
/// bundle! { Beat(has_packets: bool) { valid: BIT; last: BIT, if has_packets; } }
/// fn beat<'m>(valid: Signal<'m>) -> Beat<'m> {
///     Beat { valid }
/// }
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __hdl_bundle {
    ($(#[$attribute:meta])* $name:ident($($parameter:ident: $kind:ty),*) {
        $($(#[doc = $doc:literal])* $field:ident: $ty:expr $(, if $condition:expr)?;)+
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub struct $name<'m> {
            $($(#[doc = $doc])*
            pub $field: $crate::hdl::ports!(@optional_type $crate::hdl::Signal<'m>, $($condition)?),)+
        }

        #[allow(dead_code, reason = "a bundle that is only a group of wires never becomes ports")]
        impl $name<'_> {
            /// The fields that exist with these parameters. `ports!` makes a port of each.
            pub fn fields($($parameter: $kind),*) -> Vec<$crate::hdl::generated::BundleField> {
                let fields = [$($crate::hdl::ports!(
                    @list_if vec![$crate::hdl::generated::BundleField::new(stringify!($field), $ty, &[$($doc),*])],
                    $($condition)?
                )),+];
                fields.concat()
            }
        }

        impl<'m> $crate::hdl::generated::Signals<'m> for $name<'m> {
            fn find(
                prefix: &str,
                source: $crate::hdl::generated::ByName<'_, 'm>,
                stand_in: $crate::hdl::generated::ByName<'_, 'm>,
            ) -> Option<Self> {
                Some(Self { $($field: $crate::hdl::generated::Signals::find(
                    &format!("{prefix}{}", stringify!($field)),
                    source,
                    stand_in,
                )?,)+ })
            }

            fn list(self, prefix: &str) -> Vec<(String, $crate::hdl::Signal<'m>)> {
                [$($crate::hdl::generated::Signals::list(
                    self.$field,
                    &format!("{prefix}{}", stringify!($field)),
                )),+].concat()
            }
        }
    };
}

/// Gives the signal of the port with the given name, if there is one.
pub type ByName<'f, 'm> = &'f dyn Fn(&str) -> Option<Signal<'m>>;

/// What one line of `ports!` carries: a signal, a bundle, or an `Option` of either.
///
/// `name` is the name of a single port, or the prefix of a bundle's ports.
pub trait Signals<'m>: Copy {
    /// Asks `source` for the signal of each port. For a port that is missing and not optional it asks
    /// `stand_in`, and gives `None` if that has no signal either.
    fn find(name: &str, source: ByName<'_, 'm>, stand_in: ByName<'_, 'm>) -> Option<Self>;

    /// The name and the signal of each port.
    fn list(self, name: &str) -> Vec<(String, Signal<'m>)>;
}

impl<'m> Signals<'m> for Signal<'m> {
    fn find(name: &str, source: ByName<'_, 'm>, stand_in: ByName<'_, 'm>) -> Option<Self> {
        source(name).or_else(|| stand_in(name))
    }

    fn list(self, name: &str) -> Vec<(String, Self)> {
        vec![(name.into(), self)]
    }
}

impl<'m, T: Signals<'m>> Signals<'m> for Option<T> {
    fn find(name: &str, source: ByName<'_, 'm>, _: ByName<'_, 'm>) -> Option<Self> {
        Some(T::find(name, source, &|_| None))
    }

    fn list(self, name: &str) -> Vec<(String, Signal<'m>)> {
        self.map_or_else(Vec::new, |signals| signals.list(name))
    }
}
