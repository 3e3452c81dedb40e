# "make generate" turns the queries into Go. SQLite takes PostgreSQL's $1 too.
version: "2"
sql:
  - engine: postgresql
    schema: migrations
    queries: queries
    gen:
      go:
        package: store
        out: .
        output_db_file_name: db.gen.go
        output_models_file_name: models.gen.go
        output_files_suffix: .gen
        initialisms: [id, uid, url, vm]
        rename:
          cpus: CPUs
          next_cpus: NextCPUs
