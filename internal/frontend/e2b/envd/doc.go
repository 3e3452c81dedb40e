// Package envd holds the two Connect services that E2B's SDKs expect in a sandbox. The
// host serves them. After a change to a .proto file, run "make generate".
package envd
