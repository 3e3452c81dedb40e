package vm

import "testing"

func TestOnlyQEMUFrom8Point1PatchesSafely(t *testing.T) {
	for version, want := range map[string]bool{"7.2.22 (Debian 1:7.2+dfsg-7)": false, "8.0.4": false, "8.1.0": true, "10.0.2": true, "": false} {
		if got := patchesSafely("QEMU emulator version " + version + "\n"); got != want {
			t.Errorf("%q: got %v, want %v", version, got, want)
		}
	}
}
