//go:build soak

package e2e

import "testing"

func TestSoakAnyImageInAVM(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) {
		for _, test := range []func(*testing.T, *site){testImageWithoutAShell, testImageWithOddPaths, testMusl, testAnotherUserKeepsToThePolicy} {
			test(t, s)
			for _, name := range s.names() {
				must(t, s.box(name).Destroy(s.ctx()))
			}
		}
	})
}
