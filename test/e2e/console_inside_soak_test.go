//go:build soak

package e2e

import "testing"

func TestSoakConsoleTerminalOnVM(t *testing.T) { on(t, "vm", testConsoleTerminal) }

func TestSoakConsoleFilesAndServicesOnVM(t *testing.T) { on(t, "vm", testConsoleFilesAndServices) }
