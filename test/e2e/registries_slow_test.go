//go:build slow

package e2e

import "testing"

func TestSlowPulledImagesBootOnVM(t *testing.T) { on(t, "vm", testPulledImagesBoot) }
