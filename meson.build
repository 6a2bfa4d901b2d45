project('tallymeans', meson_version: '>=1.3', default_options: ['buildtype=release'])

native = get_option('native')
py = import('python').find_installation(pure: not native)

install_subdir(
  'src/tallymeans',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels/native'],
)

# Languages are added in there, so that a build without it needs no compiler.
if native
  subdir('src/tallymeans/_kernels/native')
endif
