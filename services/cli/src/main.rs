#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The crate has no name for this option. In `mimalloc.h` it comes just before this one.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = libmimalloc_sys::mi_option_use_numa_nodes - 1;

/// By default mimalloc keeps freed memory for a second. All that a task frees in that time would come on top of `--memory`.
#[allow(unsafe_code)]
fn return_freed_memory_soon() {
    // SAFETY: options may be set while no other thread runs.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 10) }
}

fn main() -> std::process::ExitCode {
    return_freed_memory_soon();
    alluvium::main()
}
