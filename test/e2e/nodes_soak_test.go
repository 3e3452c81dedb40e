//go:build soak

package e2e

import "testing"

func TestSoakLeaseUnderVM(t *testing.T) { testLease(t, "vm") }
