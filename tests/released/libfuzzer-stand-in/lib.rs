//! The items that the fuzz targets use, with libfuzzer-sys's types.

#[macro_export]
macro_rules! fuzz_target {
    (|$input:ident: $type:ty| $body:expr) => {
        pub fn fuzz($input: $type) {
            $body
        }
    };
}

#[macro_export]
macro_rules! fuzz_mutator {
    ($mutator:expr) => {
        pub const MUTATOR: fn(&mut [u8], usize, usize, u32) -> usize = $mutator;
    };
}

pub fn fuzzer_mutate(_data: &mut [u8], size: usize, _max_size: usize) -> usize {
    size
}
