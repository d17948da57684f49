// Follows the host shim and convict's own kernels, where those are built for the CPU.
extern "C" int launch_on_host(void (*kernel)(Arguments), unsigned blocks, unsigned threads, const Arguments *arguments) {
    void *all[] = {(void *)arguments};
    return cudaLaunchKernel(kernel, blocks, threads, all);
}
