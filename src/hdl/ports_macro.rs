//! The `ports!` macro, which turns a list of ports into Rust types. The `ports` module has the code that
//! those types call. A *unit* is a hardware module whose ports are declared this way.

/// Declares the ports of one unit, in the order in which its Verilog lists them.
///
/// The first line names the Rust values that widths and conditions may use. Each later line is one of these:
///
/// | Line | Declares |
/// |---|---|
/// | `input name: TYPE;`, `output name: TYPE;` | One port |
/// | `inputs name: Bundle(arguments);`, `outputs name: Bundle(arguments);` | A port for each field of a [`bundle!`](super::bundle!) |
/// | `inputs name: Bundle(arguments), prefix "host_";` | The same, with `host_` before each port's name |
/// | Any of them, ending in `, if CONDITION;` | Ports that exist only if the condition holds. Their Rust type is an `Option` |
///
/// A port's doc comment becomes its comment in the Verilog. The macro defines four types, so each unit needs
/// a Rust module of its own:
///
/// | Type | Is |
/// |---|---|
/// | `Ports` | The ports as the unit sees them. An input is a [`Signal`](super::Signal), and an output is an [`OutputPort`](super::OutputPort) to drive |
/// | `Unit` | The finished unit. It dereferences to its [`Definition`](super::Definition) |
/// | `Instance` | The unit inside a parent, with a field for each output |
/// | `Inputs` | What the parent connects to an instance, with a field for each input |
///
/// ```
/// use tapegrad::hdl::{BIT, Error, Module, ports, unsigned};
///
/// ports! {
///     parameters(bits: u32, can_clear: bool);
///     /// The counter counts the cycles in which this input is high.
///     input enable: BIT;
///     input clear: BIT, if can_clear;
///     output count: unsigned(bits);
/// }
///
/// fn counter(bits: u32, can_clear: bool) -> Result<Unit, Error> {
///     let m = Module::new("counter", "Counts cycles.");
///     let ports = Ports::declare(&m, bits, can_clear);
///     let count = m.register_reset("count", unsigned(bits), 0);
///     count.set_when(ports.enable, count + 1);
///     if let Some(clear) = ports.clear {
///         count.set_when(clear, 0);
///     }
///     ports.count.drive(count);
///     ports.finish()
/// }
///
/// let parent = Module::new("blinker", "Blinks a light.");
/// let timer = counter(24, false)?.place(&parent, "timer");
/// timer.connect(Inputs { enable: parent.high(), clear: None });
/// parent.output("light", timer.count.msb());
/// parent.finish()?;
/// # Ok::<(), Error>(())
/// ```
///
/// Rust's compiler refuses a misspelt input,
///
/// ```compile_fail,E0560
/// # use tapegrad::hdl::{BIT, Signal, ports};
/// ports! { parameters(); input enable: BIT; output done: BIT; }
/// fn connect<'m>(timer: Instance<'m>, go: Signal<'m>) {
///     timer.connect(Inputs { enabel: go });
/// }
/// ```
///
/// a misspelt output,
///
/// ```compile_fail,E0609
/// # use tapegrad::hdl::{BIT, Signal, ports};
/// ports! { parameters(); input enable: BIT; output done: BIT; }
/// fn connect<'m>(timer: Instance<'m>, go: Signal<'m>) {
///     timer.connect(Inputs { enable: timer.doen });
/// }
/// ```
///
/// an input that is left unconnected,
///
/// ```compile_fail,E0063
/// # use tapegrad::hdl::{BIT, Signal, ports};
/// ports! { parameters(); input enable: BIT; output done: BIT; }
/// fn connect<'m>(timer: Instance<'m>, go: Signal<'m>) {
///     timer.connect(Inputs {});
/// }
/// ```
///
/// and an optional port that is used as if it always existed.
///
/// ```compile_fail,E0308
/// # use tapegrad::hdl::{BIT, Signal, ports};
/// ports! { parameters(ends: bool); input enable: BIT; output done: BIT, if ends; }
/// fn connect<'m>(timer: Instance<'m>, go: Signal<'m>) {
///     timer.connect(Inputs { enable: timer.done });
/// }
/// ```
///
/// With none of these mistakes, the same lines compile.
///
/// ```
/// # use tapegrad::hdl::{BIT, Signal, ports};
/// ports! { parameters(); input enable: BIT; output done: BIT; }
/// fn connect<'m>(timer: Instance<'m>, go: Signal<'m>) {
///     timer.connect(Inputs { enable: timer.done });
/// }
/// ```
///
/// `finish` reports the mistakes that depend on the parameters: a signal for a port that this unit lacks,
/// `None` for a port that it has, an output that is not driven, a wrong width, and an input that nothing
/// reads.
#[doc(hidden)]
#[macro_export]
macro_rules! __hdl_ports {
    (parameters $parameters:tt; $($lines:tt)*) => {
        $crate::hdl::ports!(@read $parameters [] [] [] $($lines)*);
    };

    // `@read` takes one line at a time, and rewrites it as an entry of one shape:
    // { direction, comment, field, Rust type, port name or prefix, declarations, condition }.
    (@read $parameters:tt $all:tt $inputs:tt $outputs:tt
        $(#[doc = $doc:literal])* input $field:ident: $ty:expr $(, if $condition:expr)?; $($rest:tt)*
    ) => {
        $crate::hdl::ports!(@file Input $parameters $all $inputs $outputs {
            Input, [$($doc)*], $field, $crate::hdl::Signal<'m>, stringify!($field),
            vec![$crate::hdl::generated::BundleField::new("", $ty, &[])], [$($condition)?]
        } $($rest)*);
    };
    (@read $parameters:tt $all:tt $inputs:tt $outputs:tt
        $(#[doc = $doc:literal])* output $field:ident: $ty:expr $(, if $condition:expr)?; $($rest:tt)*
    ) => {
        $crate::hdl::ports!(@file Output $parameters $all $inputs $outputs {
            Output, [$($doc)*], $field, $crate::hdl::Signal<'m>, stringify!($field),
            vec![$crate::hdl::generated::BundleField::new("", $ty, &[])], [$($condition)?]
        } $($rest)*);
    };
    (@read $parameters:tt $all:tt $inputs:tt $outputs:tt
        $(#[doc = $doc:literal])* inputs $field:ident: $bundle:ident $arguments:tt
        $(, prefix $prefix:literal)? $(, if $condition:expr)?; $($rest:tt)*
    ) => {
        $crate::hdl::ports!(@file Input $parameters $all $inputs $outputs {
            Input, [$($doc)*], $field, $bundle<'m>, concat!($($prefix)?),
            $bundle::fields $arguments, [$($condition)?]
        } $($rest)*);
    };
    (@read $parameters:tt $all:tt $inputs:tt $outputs:tt
        $(#[doc = $doc:literal])* outputs $field:ident: $bundle:ident $arguments:tt
        $(, prefix $prefix:literal)? $(, if $condition:expr)?; $($rest:tt)*
    ) => {
        $crate::hdl::ports!(@file Output $parameters $all $inputs $outputs {
            Output, [$($doc)*], $field, $bundle<'m>, concat!($($prefix)?),
            $bundle::fields $arguments, [$($condition)?]
        } $($rest)*);
    };

    // `@file` adds an entry to the list of all ports, and to the list for its direction.
    (@file Input $parameters:tt [$($all:tt)*] [$($inputs:tt)*] $outputs:tt $entry:tt $($rest:tt)*) => {
        $crate::hdl::ports!(@read $parameters [$($all)* $entry] [$($inputs)* $entry] $outputs $($rest)*);
    };
    (@file Output $parameters:tt [$($all:tt)*] $inputs:tt [$($outputs:tt)*] $entry:tt $($rest:tt)*) => {
        $crate::hdl::ports!(@read $parameters [$($all)* $entry] $inputs [$($outputs)* $entry] $($rest)*);
    };

    // No line is left, so the three lists become the types.
    (@read ($($parameter:ident: $kind:ty),*)
        [$({
            $direction:ident, [$($doc:literal)*], $field:ident, $value:ty, $name:expr,
            $fields:expr, [$($condition:expr)?]
        })*]
        [$({
            Input, [$($input_doc:literal)*], $input:ident, $input_value:ty, $input_name:expr,
            $input_fields:expr, [$($input_condition:expr)?]
        })*]
        [$({
            Output, [$($output_doc:literal)*], $output:ident, $output_value:ty, $output_name:expr,
            $output_fields:expr, [$($output_condition:expr)?]
        })*]
    ) => {
        /// The unit's ports, as its own logic sees them.
        #[derive(Clone, Copy)]
        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        pub struct Ports<'m> {
            // `module` and `instance` are Verilog keywords, so no port has either name.
            module: &'m $crate::hdl::Module,
            $($(#[doc = $doc])* pub $field: $crate::hdl::ports!(
                @optional_type $crate::hdl::ports!(@inner_type $direction $value), $($condition)?
            ),)*
        }

        /// The signals that a parent connects to the unit's inputs.
        #[derive(Clone, Copy)]
        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        pub struct Inputs<'m> {
            $($(#[doc = $input_doc])*
            pub $input: $crate::hdl::ports!(@optional_type $input_value, $($input_condition)?),)*
        }

        /// The unit inside a parent, with the signals of its outputs.
        #[derive(Clone, Copy)]
        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        pub struct Instance<'m> {
            instance: $crate::hdl::Instance<'m>,
            $($(#[doc = $output_doc])*
            pub $output: $crate::hdl::ports!(@optional_type $output_value, $($output_condition)?),)*
        }

        /// The finished unit.
        #[derive(Clone, Debug)]
        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        pub struct Unit($crate::hdl::Definition);

        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        impl<'m> Ports<'m> {
            /// Gives `module` these ports.
            #[track_caller]
            pub fn declare(module: &'m $crate::hdl::Module, $($parameter: $kind),*) -> Self {
                $crate::hdl::generated::declare(module, Self::declarations($($parameter),*));
                Self {
                    module,
                    $($field: $crate::hdl::ports!(
                        @optional_value $crate::hdl::ports!(@inner_value $direction module $name), $($condition)?
                    ),)*
                }
            }

            /// Checks the module, prunes the wires and registers that nothing reads, and prints it.
            ///
            /// # Errors
            /// Lists every mistake in the module and in its ports.
            pub fn finish(self) -> Result<Unit, $crate::hdl::Error> {
                $crate::hdl::generated::finish(self.module).map(Unit)
            }

            fn declarations($($parameter: $kind),*) -> Vec<$crate::hdl::generated::PortDeclaration> {
                let lines = [$($crate::hdl::ports!(@list_if $crate::hdl::generated::PortDeclaration::of(
                    $crate::hdl::Direction::$direction, $name, &[$($doc),*], $fields
                ), $($condition)?)),*];
                lines.concat()
            }
        }

        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        impl Unit {
            /// Wraps a hand-written module that has these ports, with values for its Verilog parameters.
            pub fn external(
                name: &str,
                verilog: &str,
                verilog_parameters: &[(&str, i64)],
                $($parameter: $kind),*
            ) -> Self {
                let declarations = Ports::declarations($($parameter),*);
                Self($crate::hdl::generated::external(name, verilog, verilog_parameters, &declarations))
            }

            /// Places the unit in `parent`. Its outputs can be used before its inputs are connected.
            #[track_caller]
            pub fn place<'m>(&self, parent: &'m $crate::hdl::Module, name: impl Into<String>) -> Instance<'m> {
                let instance = parent.instance(name, &self.0);
                Instance { instance, $($output: $crate::hdl::generated::outputs(instance, $output_name),)* }
            }
        }

        #[allow(dead_code, reason = "not every unit uses all that this macro defines")]
        impl<'m> Instance<'m> {
            /// Connects all inputs. The Verilog has the instance at this place among the parent's statements.
            #[track_caller]
            pub fn connect(self, inputs: Inputs<'m>) -> Self {
                $($crate::hdl::generated::connect(self.instance, $input_name, inputs.$input);)*
                self
            }

            /// Makes each port whose name starts with `prefix` a port of the parent too, under the same name.
            #[track_caller]
            pub fn pass_through(self, prefix: &str) {
                self.instance.pass_through(prefix);
            }

            /// Connects the instance's `clk` to another signal than the parent's clock.
            #[track_caller]
            pub fn connect_clock(self, clock: $crate::hdl::Signal<'m>) {
                self.instance.connect("clk", clock);
            }

            /// Connects the instance's `reset` to another signal than the parent's reset.
            #[track_caller]
            pub fn connect_reset(self, reset: $crate::hdl::Signal<'m>) {
                self.instance.connect("reset", reset);
            }
        }

        /// Uses a module from elsewhere through these ports. The parent's `finish` reports each port that
        /// differs.
        impl From<$crate::hdl::Definition> for Unit {
            fn from(definition: $crate::hdl::Definition) -> Self {
                Self(definition)
            }
        }

        impl From<Unit> for $crate::hdl::Definition {
            fn from(unit: Unit) -> Self {
                unit.0
            }
        }

        impl std::ops::Deref for Unit {
            type Target = $crate::hdl::Definition;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };

    (@inner_type Input $value:ty) => { $value };
    (@inner_type Output $value:ty) => { $crate::hdl::OutputPort<'m, $value> };
    (@inner_value Input $module:ident $name:expr) => { $crate::hdl::generated::inputs($module, $name) };
    (@inner_value Output $module:ident $name:expr) => { $crate::hdl::generated::output($module, $name) };
    (@optional_type $value:ty,) => { $value };
    (@optional_type $value:ty, $condition:expr) => { Option<$value> };
    (@optional_value $value:expr,) => { $value };
    (@optional_value $value:expr, $condition:expr) => { if $condition { Some($value) } else { None } };
    (@list_if $list:expr,) => { $list };
    (@list_if $list:expr, $condition:expr) => { if $condition { $list } else { Vec::new() } };
}
