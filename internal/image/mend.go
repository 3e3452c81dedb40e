package image

import (
	"os"
	"strings"

	"github.com/roostvm/roost/internal/wire"
)

// Mend does for a machine's root, on which untrusted changes were made, what Pack does
// for an image. attributes says that the changes have extended attributes.
func Mend(tree string, attributes bool) error {
	if err := makeBootable(tree); err != nil || !attributes {
		return err
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	mark := strings.TrimPrefix(wire.AttributesMark, "/")
	if err := root.RemoveAll(mark); err != nil {
		return err
	}
	return root.WriteFile(mark, nil, 0o644)
}
