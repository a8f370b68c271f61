// The Walsh-Hadamard transform of 128 columns. In the constant-geometry form, all seven butterfly steps are alike.
!row = tensor<?x128xf32>
!half = tensor<?x64xf32>
fuse.kernel @hadamard(%x: !row) -> (out: !row) {
  %out = fuse.repeat 7 as %step (%row = %x) : !row {
    %even = fuse.strided_slice %row dim 1 from 0 step 2 : !row -> !half
    %odd = fuse.strided_slice %row dim 1 from 1 step 2 : !row -> !half
    %sums = arith.addf %even, %odd : !half
    %differences = arith.subf %even, %odd : !half
    %next = fuse.concat %sums, %differences dim 1 : !half, !half -> !row
    fuse.yield %next : !row
  }
  fuse.return %out : !row
}
