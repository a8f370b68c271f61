// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

fuse.kernel @k(%ids: tensor<?x2xi32>) -> (places: tensor<?x2xi32>) {
  // expected-error @below {{needs a static number of counts and one offset more}}
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<?x2xi32> -> tensor<8xi32>, tensor<8xi32>
  fuse.return %places : tensor<?x2xi32>
}

// -----

fuse.kernel @k(%ids: tensor<?x2xi32>) -> (places: tensor<?x2xi32>) {
  // expected-error @below {{has an `align` of 0, which must be 1 to 65536}}
  %places, %offsets, %counts = fuse.counting_sort %ids align 0 : tensor<?x2xi32> -> tensor<9xi32>, tensor<8xi32>
  fuse.return %places : tensor<?x2xi32>
}

// -----

fuse.kernel @k(%ids: tensor<4x2xi32>) -> (places: tensor<4x2xi32>) {
  // expected-error @below {{needs the first dimension of 'tensor<4x2xi32>', and no other, to be dynamic}}
  %places, %offsets, %counts = fuse.counting_sort %ids : tensor<4x2xi32> -> tensor<9xi32>, tensor<8xi32>
  fuse.return %places : tensor<4x2xi32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %places: tensor<?x2xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{has the rows "2T", which is not like "M" or "T*8+1"}}
  %0 = fuse.scatter %x[%places] rows "2T" : tensor<?xf32>, tensor<?x2xi32>
  fuse.return %0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %places: tensor<?x2xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{has the size M, which no required input has}}
  %0 = fuse.scatter %x[%places] rows "M" : tensor<?xf32>, tensor<?x2xi32>
  fuse.return %0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %places: tensor<?x2xi32>) -> (out: tensor<?xf32>) {
  %0 = fuse.scatter %x[%places] rows "T*2" : tensor<?xf32>, tensor<?x2xi32>
  // expected-error @below {{needs the sizes T * 2 and T to be equal}}
  fuse.return %0 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %places: tensor<?x2xi32>) -> (out: tensor<?xf32>) {
  // expected-error @below {{may only be used by fuse.return or fuse.stage}}
  %0 = fuse.scatter %x[%places] rows "T" : tensor<?xf32>, tensor<?x2xi32>
  %1 = arith.negf %0 : tensor<?xf32>
  fuse.return %1 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<?xf32>) {
  %0 = fuse.stage "first" %x : tensor<?xf32>
  // expected-error @below {{"first" is declared twice}}
  %1 = fuse.stage "first" %0 : tensor<?xf32>
  fuse.return %1 : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>) -> (out: tensor<?xf32>) {
  %0 = arith.cmpf ord, %x, %x : tensor<?xf32>
  // expected-error @below {{keeps 'tensor<?xi1>' in memory, where it has an element type that cannot be passed}}
  %1 = fuse.stage "mask" %0 : tensor<?xi1>
  fuse.return %x : tensor<?xf32>
}
