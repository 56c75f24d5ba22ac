host_kernel_libraries = []
