//go:build slow

package main

import "testing"

func TestSlowDemo(t *testing.T) {
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) {
			if err := run(t.Context(), isolation, t.Output()); err != nil {
				t.Fatal(err)
			}
		})
	}
}
