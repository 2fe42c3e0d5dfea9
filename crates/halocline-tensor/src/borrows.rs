//! Programs that must not compile: a view cannot outlive whatever would make it stale.
//!
//! Each is tested twice. With the view used first it compiles, so with the view used last only the
//! borrow can be what the compiler refuses.

macro_rules! conflicts {
    ($($name:ident: $lend:literal, $conflict:literal;)*) => {$(
        #[doc = conflicts!(@test "", $lend, "drop(view);", $conflict)]
        #[doc = conflicts!(@test "compile_fail", $lend, $conflict, "drop(view);")]
        mod $name {}
    )*};
    (@test $mode:literal, $($statement:literal),*) => {
        concat!(
            "```", $mode, "\n",
            "use halocline_tensor::{Device, Host, Result, SharedTensor};\n",
            "fn program(mut t: SharedTensor<f32>, gpu: &impl Device) -> Result<()> {\n",
            $($statement, "\n",)*
            "Ok(())\n}\n```\n",
        )
    };
}

conflicts! {
    host_view_and_device_write: "let view = t.view()?;", "t.read_write(gpu)?;";
    device_view_and_host_write: "let view = t.read(gpu)?;", "t.write_only(&Host)?;";
    writer_and_read_elsewhere: "let view = t.read_write(&Host)?;", "t.prefetch(gpu)?;";
    view_and_move: "let view = t.read(&Host)?;", "t.move_to(gpu)?;";
    view_and_drop: "let view = t.read(gpu)?;", "drop(t);";
}

/// A buffer stays borrowed until its fence is recorded, so this compiles:
///
/// ```
/// use halocline_tensor::cuda::{CudaBuffer, Stream};
/// fn program(stream: &Stream, buffer: CudaBuffer<f32>) {
///     let _ = stream.submit(|work| work.read(&buffer));
///     drop(buffer);
/// }
/// ```
///
/// and this does not:
///
/// ```compile_fail
/// use halocline_tensor::cuda::{CudaBuffer, Stream};
/// fn program(stream: &Stream, buffer: CudaBuffer<f32>) {
///     let _ = stream.submit(|work| work.read(&buffer).map(|_| drop(buffer)));
/// }
/// ```
#[cfg(feature = "cuda")]
mod submitted_buffer_and_drop {}
