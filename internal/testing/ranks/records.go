package ranks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/volley/volley/modex"
)

var longestKey = strings.Repeat("k", modex.MaxKey)

// longestRecord has every byte value in it.
func longestRecord(rank int) []byte {
	record := make([]byte, modex.MaxValue)
	for i := range record {
		record[i] = byte(i + rank)
	}
	return record
}

// Publish joins the job with only a modex, and publishes the longest record and an empty one.
func Publish() (modex.Modex, error) {
	m, err := modex.Detect(forever)
	if err != nil {
		return nil, err
	}
	return m, errors.Join(m.Put(forever, longestKey, longestRecord(m.Self().Rank)), m.Put(forever, "empty", nil), m.Fence(forever))
}

// ReadAll checks what every rank's Publish has put, also after a read that was canceled.
func ReadAll(m modex.Modex) error {
	for rank := range m.Size() {
		canceled, cancel := context.WithCancel(forever)
		go cancel()
		_, _ = m.Get(canceled, rank, "empty")
		for key, want := range map[string][]byte{longestKey: longestRecord(rank), "empty": nil} {
			if got, err := m.Get(forever, rank, key); err != nil || !bytes.Equal(got, want) {
				return errors.Join(err, fmt.Errorf("record %s of rank %d is %x", key, rank, got))
			}
		}
		if _, err := m.Get(forever, rank, "absent"); !errors.Is(err, modex.ErrNoRecord) {
			return errors.Join(err, errors.New("want ErrNoRecord"))
		}
	}
	return nil
}
