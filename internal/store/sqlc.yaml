# "make generate" turns queries.sql into Go. SQLite takes PostgreSQL's $1 too.
version: "2"
sql:
  - engine: postgresql
    schema: migrations
    queries: queries.sql
    gen:
      go:
        package: store
        out: .
        output_db_file_name: db.gen.go
        output_models_file_name: models.gen.go
        output_files_suffix: .gen
        initialisms: [id, uid]
        rename:
          cpus: CPUs
