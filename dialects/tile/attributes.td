// All attributes, since the dialect has one parser for them.
include "dialects/tile/base.td"
include "dialects/tile/pipeline_ops.td"
