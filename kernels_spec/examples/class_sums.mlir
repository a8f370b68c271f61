// A chain of two stages. The first groups rows by their class, and the second adds up each group: the step of k-means
// that makes new centres, with the same bits on every run.
fuse.kernel @class_sums(%x: tensor<?x64xf32>, %classes: tensor<?x1xi32> {sample = {low = -1, high = 9}})
    -> (sums: tensor<10x64xf32>, sizes: tensor<10xi32>) {
  %places, %offsets, %counts = fuse.counting_sort %classes : tensor<?x1xi32> -> tensor<11xi32>, tensor<10xi32>
  %grouped = fuse.scatter %x[%places] rows "T" : tensor<?x64xf32>, tensor<?x1xi32>
  %rows, %bounds, %sizes = fuse.stage "group" %grouped, %offsets, %counts
      : tensor<?x64xf32>, tensor<11xi32>, tensor<10xi32>
  %sums = fuse.segment_reduce add %rows by %bounds : tensor<?x64xf32>, tensor<11xi32> -> tensor<10x64xf32>
  fuse.return %sums, %sizes : tensor<10x64xf32>, tensor<10xi32>
}
