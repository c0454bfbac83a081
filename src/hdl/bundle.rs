//! Ports that belong together, as one Rust type at both ends.

use super::instance::Instance;
use super::module::Module;
use super::signal::Signal;

/// Declare one with [`bundle!`]. Its ports are named by a prefix and its fields.
pub(crate) trait Bundle<'m>: Copy {
    fn from_fn(signal: impl FnMut(&str) -> Signal<'m>) -> Self;

    fn signals(self) -> Vec<(&'static str, Signal<'m>)>;

    #[track_caller]
    fn output(self, m: &'m Module, prefix: &str) {
        for (name, signal) in self.signals() {
            m.output(format!("{prefix}{name}"), signal);
        }
    }

    /// The outputs of an instance.
    fn of(source: Instance<'m>, prefix: &str) -> Self {
        Self::from_fn(|name| source.output(format!("{prefix}{name}")))
    }

    /// Drives the inputs of an instance.
    #[track_caller]
    fn feed(self, unit: Instance<'m>, prefix: &str) {
        for (name, signal) in self.signals() {
            unit.connect(format!("{prefix}{name}"), signal);
        }
    }
}

/// Declares a [`Bundle`] with the type of each field, which may follow from the arguments after its name.
/// `inputs` adds it to a module.
macro_rules! bundle {
    ($(#[$doc:meta])* $name:ident($($argument:ident: $kind:ty),*) { $($(#[$note:meta])* $field:ident: $ty:expr,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'m> { $($(#[$note])* pub $field: $crate::hdl::Signal<'m>,)+ }

        impl<'m> $name<'m> {
            pub fn inputs(m: &'m $crate::hdl::Module, prefix: &str, $($argument: $kind),*) -> Self {
                Self { $($field: m.input(format!("{prefix}{}", stringify!($field)), $ty),)+ }
            }
        }

        impl<'m> $crate::hdl::Bundle<'m> for $name<'m> {
            fn from_fn(mut signal: impl FnMut(&str) -> $crate::hdl::Signal<'m>) -> Self {
                Self { $($field: signal(stringify!($field)),)+ }
            }

            fn signals(self) -> Vec<(&'static str, $crate::hdl::Signal<'m>)> {
                vec![$((stringify!($field), self.$field)),+]
            }
        }
    };
}
pub(crate) use bundle;
