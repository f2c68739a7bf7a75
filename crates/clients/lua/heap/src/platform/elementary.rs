//! The elementary functions that MinGW replaces with less accurate ones: there, `pow(10, -2)` is not 0.01.

cfg_select! {
    all(windows, target_env = "gnu") => {
        pub use libm::{cos, exp, log, pow, sin, tan};
    }
    _ => {
        macro_rules! from_std {
            ($($name:ident($($arg:ident),*) = $method:ident;)*) => {$(
                #[doc = concat!("C's `", stringify!($name), "`.")]
                #[inline]
                pub fn $name($($arg: f64),*) -> f64 {
                    f64::$method($($arg),*)
                }
            )*};
        }

        from_std! {
            cos(x) = cos;
            exp(x) = exp;
            log(x) = ln;
            pow(base, exponent) = powf;
            sin(x) = sin;
            tan(x) = tan;
        }
    }
}
