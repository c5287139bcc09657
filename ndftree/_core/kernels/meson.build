# Each source is compiled once for each instruction set, and dispatch.c chooses at run time.
instruction_sets = {'baseline': ['-DLANES=4']}
dispatch_args = []
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mpopcnt', '-mbmi']
  avx512 = ['-mavx512f', '-mavx512dq']
  dispatch_args += '-DNDF_X86'
  if get_option('checked')
    avx512 = ['-Wno-psabi']
    dispatch_args += '-DNDF_EMULATE_AVX512'
  endif
  instruction_sets += {'avx2': ['-DLANES=8', avx2], 'avx512': ['-DLANES=16', avx2, avx512]}
endif

kernels = [
  static_library(
    'dispatch', 'dispatch.c', c_args: dispatch_args, gnu_symbol_visibility: 'hidden',
  ),
]
contractions = {
  'routing': 'off', 'boxes': 'off', 'descent': 'off', 'training': 'fast', 'cutting': 'fast',
  'histograms': 'fast', 'soft': 'fast', 'coalitions': 'off', 'sweep': 'off',
}
foreach name, flags : instruction_sets
  foreach source, contraction : contractions
    kernels += static_library(
      source + '_' + name, source + '.c',
      c_args: ['-DISA=' + name, '-ffp-contract=' + contraction, '-fno-math-errno', flags],
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endforeach
