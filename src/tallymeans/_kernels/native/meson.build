add_languages('c', 'cython', native: false)

# Each of these is compiled for every instruction set.
vector_kernels = [
  'bayes/count', 'bayes/count_codes', 'bayes/decide', 'bayes/loss', 'bayes/moments',
  'bayes/score', 'bayes/score_cells', 'bayes/screen', 'bayes/smoothed_logs',
  'kmeans/dense/assign', 'kmeans/dense/distance', 'kmeans/dense/means', 'kmeans/dense/sieve',
  'kmeans/refine/split', 'kmeans/refine/ward',
  'kmeans/search/clusters', 'kmeans/search/hartigan', 'kmeans/search/shortlist',
  'kmeans/seeding/draw', 'kmeans/seeding/seed',
  'kmeans/sparse/sparse_distance', 'kmeans/sparse/sparse_means',
  'read/csr',
]
# These gain nothing from wider vectors, and are compiled once.
scalar_kernels = [
  'bayes/bins', 'bayes/evidence', 'read/gather', 'runtime/distinct', 'runtime/waiting',
  'text/cells', 'text/spelling', 'text/words',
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
  # Plain builtin functions, which still tell their signatures, take less time to compile.
  '-X', 'binding=False,embedsignature=True,embedsignature.format=clinic',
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
c_args += '-I' + meson.current_source_dir()
# GCC cannot see that a struct is filled whenever its opener succeeds.
c_args += meson.get_compiler('c').get_supported_arguments('-Wno-maybe-uninitialized')
if meson.get_compiler('c').get_id() == 'gcc'
  # Sums stay in registers only if the loops over them are unrolled.
  c_args += '--param=max-completely-peeled-insns=1000'
endif

package = 'tallymeans/_kernels/native'
py.install_sources('__init__.py', subdir: package)
py.extension_module(
  'cpu', 'runtime/cpu.pyx', cython_args: directives, subdir: package, install: true,
)

# Cython runs once for each file. Only the C that it writes is compiled again.
cython = find_program(meson.get_compiler('cython').cmd_array()[0])
c_sources = {}
foreach path : vector_kernels + scalar_kernels + ['read/conversion']
  name = path.split('/')[-1]
  c_sources += {path: custom_target(
    input: path + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [
      cython, directives, '--depfile', '--module-name', (package / name).replace('/', '.'),
      '-I', meson.current_source_dir(), '@INPUT@', '-o', '@OUTPUT@',
    ],
  )}
endforeach

foreach instructions, flags : instruction_sets
  conversion = static_library(
    'conversion_' + instructions,
    c_sources['read/conversion'],
    c_args: c_args + flags,
    dependencies: py.dependency(),
    gnu_symbol_visibility: 'hidden',
  )
  foreach path : vector_kernels + (instructions == 'baseline' ? scalar_kernels : [])
    name = path.split('/')[-1]
    module = name + '_' + (path in scalar_kernels ? 'any' : instructions)
    py.extension_module(
      module,
      c_sources[path],
      c_args: c_args + flags + ['-DPyInit_@0@=PyInit_@1@'.format(name, module)],
      link_with: conversion,
      subdir: package,
      install: true,
    )
  endforeach
endforeach
