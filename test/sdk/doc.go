// Package sdk tests the server with @fly/sprites, the JavaScript SDK of Fly.io
// Sprites, as npm delivers it. The cases are in src.
package sdk
