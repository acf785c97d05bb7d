//! What the output of `api-writer` needs around it. It only has to compile.

#![allow(warnings)]

use std::marker::PhantomData;

const fn type_of<T: ?Sized>(_: &T) -> PhantomData<T> {
    PhantomData
}

/// Calls a function whose parameters have exactly these types, where a plain call would coerce.
trait Arguments<Function, Output> {
    fn pass_to(self, function: Function) -> Output;
}

macro_rules! arguments {
    ($($name:ident)*) => {
        impl<Function, Output, $($name),*> Arguments<Function, Output> for ($($name,)*)
        where
            Function: FnOnce($($name),*) -> Output,
        {
            fn pass_to(self, function: Function) -> Output {
                let ($($name,)*) = self;
                function($($name),*)
            }
        }
    };
}

arguments!();
arguments!(A);
arguments!(A B);
arguments!(A B C);
arguments!(A B C D);
arguments!(A B C D E);
arguments!(A B C D E F);
arguments!(A B C D E F G);

include!("api.rs");
