subdir('host')
subdir('cuda')
