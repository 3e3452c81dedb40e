package config

import "testing"

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"20G": 20 << 30, "20 GB": 20 << 30, "20\u00a0gib": 20 << 30, "1.5G": 3 << 29, "1048576": 1 << 20,
		// These are refused.
		"20": 0, "0": 0, "-1G": 0, "1,5G": 0, "": 0, "lots": 0, "NaNG": 0, "1e30G": 0,
	} {
		if got, err := parseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d and error %v, want %d", text, got, err, want)
		}
	}
}
