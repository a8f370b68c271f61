warpsmith_sources(sources . fuse host tile tile/atoms)
add_library(warpsmith_dialects STATIC ${sources})
warpsmith_use_mlir(warpsmith_dialects)

warpsmith_tablegen(warpsmith_dialects fuse/base.td dialect-decls dialect-defs enum-decls enum-defs)
warpsmith_tablegen(warpsmith_dialects fuse/interfaces.td op-interface-decls op-interface-defs)
warpsmith_tablegen(warpsmith_dialects fuse/product.td op-interface-decls op-interface-defs)
warpsmith_tablegen(warpsmith_dialects fuse/ops.td op-decls op-defs)
warpsmith_tablegen(warpsmith_dialects host/ops.td dialect-decls dialect-defs enum-decls enum-defs op-decls op-defs
                   typedef-decls typedef-defs)
warpsmith_tablegen(warpsmith_dialects tile/base.td dialect-decls dialect-defs enum-decls enum-defs attrdef-decls)
warpsmith_tablegen(warpsmith_dialects tile/ops.td op-decls op-defs)
warpsmith_tablegen(warpsmith_dialects tile/mma_atom.td attr-interface-decls attr-interface-defs)

# A new MMA instruction needs no line here.
file(GLOB atoms CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tile/atoms/*.td)
list(TRANSFORM atoms REPLACE "(.+)" "include \"\\1\"\n")
list(JOIN atoms "" atoms)
file(CONFIGURE OUTPUT ${WARPSMITH_GENERATED_DIR}/dialects/tile/atoms.td CONTENT "${atoms}")
warpsmith_tablegen(warpsmith_dialects tile/pipeline_ops.td op-decls op-defs typedef-decls typedef-defs attrdef-decls
                   FLAGS -I ${WARPSMITH_GENERATED_DIR})
warpsmith_tablegen(warpsmith_dialects tile/attributes.td attrdef-defs FLAGS -I ${WARPSMITH_GENERATED_DIR})
