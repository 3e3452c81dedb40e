//go:build !unix

package tartree

import "io/fs"

// hardLinkID finds no hard links here, so each name is packed as a copy.
func hardLinkID(fs.FileInfo) (fileID, bool) { return fileID{}, false }
