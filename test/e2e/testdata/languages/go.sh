echo 'package main; func main() { println("go", 6*7) }' >main.go
go mod init hello-go
go install
hello-go 2>&1
