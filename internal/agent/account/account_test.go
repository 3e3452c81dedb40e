package account

import (
	"os"
	"reflect"
	"testing"
)

func TestUserFollowsTheFiles(t *testing.T) {
	etc := t.TempDir()
	db := NewDatabase(etc, "sprite")
	for _, step := range []struct {
		file, contents string
		want           User
	}{
		{"passwd", "broken\nsprite:x:no:1::/:\n", User{"root", "/root", "/bin/sh", 0, 0, []uint32{0}}},
		{"passwd", "sprite:x:7:8::/home/s:/bin/bash", User{"sprite", "/home/s", "/bin/bash", 7, 8, []uint32{8}}},
		{"group", "a:x:27:b,sprite\nc:x:28:sprites\nd\n", User{"sprite", "/home/s", "/bin/bash", 7, 8, []uint32{8, 27}}},
	} {
		if err := os.WriteFile(etc+"/"+step.file, []byte(step.contents), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := db.User(); !reflect.DeepEqual(got, step.want) {
			t.Errorf("with %q: got %+v, want %+v", step.contents, got, step.want)
		}
	}
}
