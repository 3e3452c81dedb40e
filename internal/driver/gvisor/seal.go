package gvisor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// A guest runs while its pages are read, so runsc would find their file cut short only after
// the start. So the file that describes them ends in a seal, which runsc does not read: this
// mark, and then the length of the pages' file. An earlier release's snapshot has none.
const (
	sealMark  = "roost:pages="
	sealBytes = len(sealMark) + 8
)

func seal(meta, pages *os.File) error {
	metaSize, pagesSize, err := sizes(meta, pages)
	if err == nil {
		_, err = meta.WriteAt(binary.BigEndian.AppendUint64([]byte(sealMark), uint64(pagesSize)), metaSize)
	}
	return err
}

func checkSeal(meta, pages *os.File) error {
	metaSize, pagesSize, err := sizes(meta, pages)
	if err != nil || metaSize < int64(sealBytes) {
		return err
	}
	end := make([]byte, sealBytes)
	if _, err := meta.ReadAt(end, metaSize-int64(sealBytes)); err != nil || string(end[:len(sealMark)]) != sealMark {
		return err
	}
	if saved := binary.BigEndian.Uint64(end[len(sealMark):]); saved != uint64(pagesSize) {
		return fmt.Errorf("the snapshot has %d bytes of pages, and was saved with %d", pagesSize, saved)
	}
	return nil
}

func sizes(meta, pages *os.File) (metaSize, pagesSize int64, _ error) {
	metaInfo, metaErr := meta.Stat()
	pagesInfo, pagesErr := pages.Stat()
	if err := errors.Join(metaErr, pagesErr); err != nil {
		return 0, 0, err
	}
	return metaInfo.Size(), pagesInfo.Size(), nil
}
