//! Treats a bundle of signals as one value: in a register, a multiplexer or a word of RAM.

use super::{
    bundle::Signals,
    ports::BundleField,
    signal::{Signal, concat},
    types::{Type, unsigned},
};

/// A signal or a bundle. Each wire or register that is made for a field is called `<name>_<field>`.
pub(crate) trait Bundled<'m>: Signals<'m> {
    /// Replaces each field, in order. `replace` gets the name for what it makes, and the field's signal.
    fn map_fields(self, name: &str, mut replace: impl FnMut(String, Signal<'m>) -> Signal<'m>) -> Self {
        let replaced = Vec::from_iter(self.list("").into_iter().map(|(field, signal)| {
            let full_name = if field.is_empty() { name.into() } else { format!("{name}_{field}") };
            (field, replace(full_name, signal))
        }));
        let find =
            |wanted: &str| replaced.iter().find(|(field, _)| field == wanted).map(|&(_, signal)| signal);
        Self::find("", &find, &|_| None).expect("every field has been replaced")
    }

    /// The signal of each field, in order.
    fn signals(self) -> Vec<Signal<'m>> {
        self.list("").into_iter().map(|(_, signal)| signal).collect()
    }

    /// A wire for each field.
    fn wires(self, name: &str) -> Self {
        self.map_fields(name, |name, signal| signal.module.wire(name, signal))
    }

    /// Registers that take this value in the cycles in which `enable` is high.
    fn registered(self, name: &str, enable: Signal<'m>) -> Self {
        self.map_fields(name, |name, signal| signal.module.delay_when(name, enable, signal))
    }

    /// Gives these registers their next value in the cycles in which `condition` is high. Later calls win.
    fn load_when(self, condition: Signal<'m>, value: Self) {
        for (register, value) in self.signals().into_iter().zip(value.signals()) {
            if register.id != value.id {
                register.set_when(condition, value);
            }
        }
    }

    /// This value where `condition` is high, and otherwise `other`.
    fn chosen_when(self, condition: Signal<'m>, other: Self) -> Self {
        let mut others = other.signals().into_iter();
        self.map_fields("", |_, signal| {
            condition.mux(signal, others.next().expect("both have the same fields"))
        })
    }

    /// All fields in one word, with the first in the lowest bits.
    fn packed(self) -> Signal<'m> {
        concat(&Vec::from_iter(self.signals().into_iter().rev()))
    }

    /// Splits a word from [`Self::packed`] into wires. `self` gives only the fields' types.
    fn unpacked(self, name: &str, word: Signal<'m>) -> Self {
        let mut end = 0;
        self.map_fields(name, |name, like| {
            end += like.bits();
            word.module.wire(name, word.slice(end - like.bits(), like.bits()).cast(like.ty()))
        })
    }

    /// As [`Self::unpacked`], for a module that has only the word. `fields` are those of this kind of bundle.
    fn from_word(name: &str, word: Signal<'m>, fields: &[BundleField]) -> Self {
        let of_its_type = |wanted: &str| {
            let (_, ty) =
                fields.iter().map(BundleField::name_and_type).find(|&(field, _)| field == wanted)?;
            Some(word.module.constant(ty, 0))
        };
        Self::find("", &of_its_type, &|_| None).expect("the fields are this bundle's").unpacked(name, word)
    }
}

impl<'m, T: Signals<'m>> Bundled<'m> for T {}

/// The type of a bundle with these fields, once it is [packed](Bundled::packed).
pub(crate) fn word_of(fields: &[BundleField]) -> Type {
    unsigned(fields.iter().map(|field| field.name_and_type().1.bits()).sum())
}

/// Like [`bundle!`](super::bundle!), but its last fields are themselves bundles. Each of those starts with `..`.
macro_rules! bundle_group {
    ($(#[$attribute:meta])* $name:ident($($parameter:ident: $kind:ty),*) {
        $($(#[doc = $doc:literal])* $signal:ident: $ty:expr;)*
        $(..$inner:ident: $bundle:ident $arguments:tt;)+
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub struct $name<'m> {
            $($(#[doc = $doc])* pub $signal: $crate::hdl::Signal<'m>,)*
            $(pub $inner: $bundle<'m>,)+
        }

        #[allow(dead_code, reason = "a bundle that is only a group of wires never becomes ports")]
        impl $name<'_> {
            pub fn fields($($parameter: $kind),*) -> Vec<$crate::hdl::generated::BundleField> {
                use $crate::hdl::generated::BundleField;
                [
                    $(vec![BundleField::new(stringify!($signal), $ty, &[$($doc),*])],)*
                    $(BundleField::nested(stringify!($inner), $bundle::fields $arguments),)+
                ].concat()
            }
        }

        impl<'m> $crate::hdl::generated::Signals<'m> for $name<'m> {
            fn find(
                prefix: &str,
                source: $crate::hdl::generated::ByName<'_, 'm>,
                stand_in: $crate::hdl::generated::ByName<'_, 'm>,
            ) -> Option<Self> {
                Some(Self {
                    $($signal: $crate::hdl::Signal::find(&format!("{prefix}{}", stringify!($signal)), source, stand_in)?,)*
                    $($inner: $bundle::find(&format!("{prefix}{}_", stringify!($inner)), source, stand_in)?,)+
                })
            }

            fn list(self, prefix: &str) -> Vec<(String, $crate::hdl::Signal<'m>)> {
                [
                    $(self.$signal.list(&format!("{prefix}{}", stringify!($signal))),)*
                    $(self.$inner.list(&format!("{prefix}{}_", stringify!($inner))),)+
                ].concat()
            }
        }
    };
}
pub(crate) use bundle_group;
