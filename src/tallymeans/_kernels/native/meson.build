add_languages('c', 'cython', native: false)

kernels = [
  'assign', 'count', 'count_codes', 'csr', 'decide', 'distance', 'distinct', 'draw', 'gather',
  'means', 'moments', 'score', 'score_cells', 'screen', 'seed', 'sparse_distance', 'sparse_means',
  'waiting', 'words',
]

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mpopcnt']
  instruction_sets += {
    'avx2': avx2,
    'avx512': avx2 + [
      '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512',
    ],
  }
endif

directives = [
  '-X', 'language_level=3,wraparound=False,cdivision=True,auto_pickle=False',
  '-X', 'boundscheck=' + get_option('bounds_checks').to_string('True', 'False'),
]
c_args = [
  # Left to itself, the compiler fuses differently for each instruction set, and ties break apart.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  '-fno-strict-aliasing',
  # Packing neighbouring scalars into vectors only costs time in these loops.
  '-fno-tree-slp-vectorize',
]
# Tile sizes are passed as arguments; they reach registers only if the call is inlined.
# Under sanitizers, that would only make the build several times as long.
if not get_option('bounds_checks')
  c_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif
numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()
c_args += ['-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION', '-isystem', numpy_include]
# GCC cannot see that a struct is filled whenever its opener succeeds.
c_args += meson.get_compiler('c').get_supported_arguments('-Wno-maybe-uninitialized')
if meson.get_compiler('c').get_id() == 'gcc'
  # Sums stay in registers only if the loops over them are unrolled.
  c_args += '--param=max-completely-peeled-insns=1000'
endif

package = 'tallymeans/_kernels/native'
py.install_sources('__init__.py', 'cpu.pyi', subdir: package)
py.extension_module('cpu', 'cpu.pyx', cython_args: directives, subdir: package, install: true)

foreach name, flags : instruction_sets
  foreach kernel : kernels
    module = kernel + '_' + name
    py.extension_module(
      module,
      kernel + '.pyx',
      c_args: c_args + flags,
      cython_args: directives + [
        '--module-name', (package / module).replace('/', '.'),
        '-I', meson.current_source_dir(),
      ],
      subdir: package,
      install: true,
    )
    # A kernel has its twin's signatures, so the twin is its stub.
    configure_file(
      input: 'kernel.pyi.in',
      output: module + '.pyi',
      configuration: {'kernel': kernel},
      install_dir: py.get_install_dir() / package,
      install_tag: 'python-runtime',
    )
  endforeach
endforeach
