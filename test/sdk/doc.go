// Package sdk tests the server with the JavaScript SDKs of Fly.io Sprites, E2B and
// MCP, as npm delivers them. The cases are in src.
package sdk
