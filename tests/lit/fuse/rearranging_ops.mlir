// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics | warpsmith-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @all_forms
// CHECK-SAME: attributes {auto_stages}
// CHECK: fuse.transpose %x dims [0, 2, 1] : tensor<?x4x8xf32> -> tensor<?x8x4xf32>
// CHECK: fuse.strided_slice %{{.*}} dim 1 from 1 step 2 : tensor<?x8x4xf32> -> tensor<?x4x4xf32>
// CHECK: fuse.repeat 3 as %{{.*}} (%[[A:.*]] = %{{.*}}, %[[B:.*]] = %{{.*}}) : tensor<?x4x4xf32>, tensor<?x4x4xf32> {
// CHECK:   %[[SINE:.*]] = math.sin %[[A]]
// CHECK:   fuse.yield %[[B]], %[[SINE]]
// CHECK: fuse.scatter %{{.*}}[%slots] : tensor<?x4x4xf32>, tensor<?x1xi32> -> tensor<?x16x4x4xf32>
!m = tensor<?x4x4xf32>
fuse.kernel @all_forms(%x: tensor<?x4x8xf32>, %slots: tensor<?x1xi32>) -> (pages: tensor<?x16x4x4xf32> {dims = ["B"]})
    attributes {auto_stages} {
  %t = fuse.transpose %x dims [0, 2, 1] : tensor<?x4x8xf32> -> tensor<?x8x4xf32>
  %odd = fuse.strided_slice %t dim 1 from 1 step 2 : tensor<?x8x4xf32> -> !m
  %ends:2 = fuse.repeat 3 as %trip (%a = %odd, %b = %odd) : !m, !m {
    %sine = math.sin %a : !m
    fuse.yield %b, %sine : !m, !m
  }
  %pages = fuse.scatter %ends#1[%slots] : !m, tensor<?x1xi32> -> tensor<?x16x4x4xf32>
  fuse.return %pages : tensor<?x16x4x4xf32>
}

// -----

fuse.kernel @k(%x: tensor<4x4xf32>) -> (out: tensor<4x4xf32>) {
  // expected-error @below {{needs `dims` to list each of the 2 dimensions of 'tensor<4x4xf32>' once}}
  %out = fuse.transpose %x dims [1, 1] : tensor<4x4xf32> -> tensor<4x4xf32>
  fuse.return %out : tensor<4x4xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x8xf32>) {
  // expected-error @below {{gives 'tensor<8x?xf32>', not 'tensor<?x8xf32>'}}
  %out = fuse.transpose %x dims [1, 0] : tensor<?x8xf32> -> tensor<?x8xf32>
  fuse.return %out : tensor<?x8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>) -> (out: tensor<?x4xf32>) {
  // expected-error @below {{takes 4 elements from 2 in steps of 2, but dimension 1 has 8}}
  %out = fuse.strided_slice %x dim 1 from 2 step 2 : tensor<?x8xf32> -> tensor<?x4xf32>
  fuse.return %out : tensor<?x4xf32>
}

// -----

fuse.kernel @k(%x: tensor<8xf32>) -> (out: tensor<8xf32>) {
  // expected-error @below {{yields ('i32'), but carries ('tensor<8xf32>')}}
  %out = fuse.repeat 2 as %trip (%a = %x) : tensor<8xf32> {
    fuse.yield %trip : i32
  }
  fuse.return %out : tensor<8xf32>
}

// -----

fuse.kernel @k(%x: tensor<8xf32>) -> (out: tensor<8xf32>) {
  // expected-error @below {{unrolls the kernel to more than 4096 ops}}
  %out = fuse.repeat 1000000000000 as %trip (%a = %x) : tensor<8xf32> {
    fuse.yield %a : tensor<8xf32>
  }
  fuse.return %out : tensor<8xf32>
}

// -----

fuse.kernel @k(%x: tensor<?xf32>, %y: tensor<?xf32> {dims = ["N"]}) -> (out: tensor<?xf32>) {
  %out = fuse.repeat 2 as %trip (%a = %x) : tensor<?xf32> {
    // expected-error @below {{needs the sizes T and N to be equal}}
    fuse.yield %y : tensor<?xf32>
  }
  fuse.return %out : tensor<?xf32>
}

// -----

fuse.kernel @k(%x: tensor<?x8xf32>, %at: tensor<?x1xi32>) -> (out: tensor<40x4xf32>) {
  // expected-error @below {{needs the rows of 'tensor<40x4xf32>' to be like those of 'tensor<?x8xf32>'}}
  %out = fuse.scatter %x[%at] : tensor<?x8xf32>, tensor<?x1xi32> -> tensor<40x4xf32>
  fuse.return %out : tensor<40x4xf32>
}

// -----

fuse.kernel @k(%x: tensor<6x8xf32>, %at: tensor<5x1xi32>) -> (out: tensor<6x8xf32>) {
  // expected-error @below {{needs a row of 'tensor<5x1xi32>' for each row of 'tensor<6x8xf32>'}}
  %out = fuse.scatter %x[%at] : tensor<6x8xf32>, tensor<5x1xi32>
  fuse.return %out : tensor<6x8xf32>
}
