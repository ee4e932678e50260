// RUN: graft-opt %s --graft-report-primitives --verify-diagnostics

!x = tensor<?x8xf32>

func.func @forward(%x: !x, %w: tensor<8xf32>) {
  // expected-remark @+1 {{no pattern claimed 'graft.pow', so it runs on a plain kernel (2 places)}}
  %0 = graft.pow %x {exponent = 2.0} : (!x) -> !x
  %1 = graft.pow %x {exponent = 3.0} : (!x) -> !x
  // Neither a tuned op nor work on a weight alone is worth a remark.
  %2 = graft.unary silu %x : (!x) -> !x
  %3 = graft.mean %w : (tensor<8xf32>) -> tensor<1xf32>
  return
}
