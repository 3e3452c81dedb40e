// Package e2e tests roost as its users meet it: a real server, real runtimes of
// both kinds, and the public client.
package e2e
