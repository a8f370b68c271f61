warpsmith_sources(sources . fuse host tile)
add_library(warpsmith_dialects STATIC ${sources})
warpsmith_use_mlir(warpsmith_dialects)

warpsmith_tablegen(warpsmith_dialects fuse/base.td dialect-decls dialect-defs enum-decls enum-defs)
warpsmith_tablegen(warpsmith_dialects fuse/ops.td op-decls op-defs)
warpsmith_tablegen(warpsmith_dialects host/ops.td dialect-decls dialect-defs enum-decls enum-defs op-decls op-defs
                   typedef-decls typedef-defs)
warpsmith_tablegen(warpsmith_dialects tile/base.td dialect-decls dialect-defs enum-decls enum-defs attrdef-decls
                   attrdef-defs)
warpsmith_tablegen(warpsmith_dialects tile/ops.td op-decls op-defs)
warpsmith_tablegen(warpsmith_dialects tile/pipeline_ops.td op-decls op-defs typedef-decls typedef-defs)
