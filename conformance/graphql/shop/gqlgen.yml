schema: [schema.graphql]
exec: {filename: generated.go, package: shop}
model: {filename: generated_models.go, package: shop}
omit_complexity: true
omit_getters: true
omit_root_models: true
omit_gqlgen_version_in_file_notice: true
skip_mod_tidy: true
skip_validation: true
models:
  Product:
    fields: {maker: {resolver: true}, nameAfter: {resolver: true}}
  Maker:
    fields: {products: {resolver: true}}
omit_resolver_fields: true
