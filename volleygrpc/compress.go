package volleygrpc

import (
	"bytes"
	"cmp"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
)

// marshalCompressed is marshal with a compressor.
func marshalCompressed(c codec, compressor encoding.Compressor, b []byte, message any) (_ []byte, err error) {
	plain := newBuffer()
	defer plain.release()
	if plain.bytes, err = marshal(c, plain.bytes, message); err != nil {
		return b, err
	}
	out := bytes.NewBuffer(b)
	w, err := compressor.Compress(out)
	if err == nil {
		_, err = w.Write(plain.bytes)
		err = cmp.Or(err, w.Close())
	}
	if err != nil {
		return b, status.Errorf(codes.Internal, "volleygrpc: cannot compress the message: %v", err)
	}
	return out.Bytes(), nil
}

// unmarshalCompressed is unmarshal with a compressor. It stops as soon as the message has grown past limit.
func unmarshalCompressed(c codec, compressor encoding.Compressor, data []byte, limit int, message any) error {
	plain := newBuffer()
	defer plain.release()
	r, err := compressor.Decompress(bytes.NewReader(data))
	if err == nil {
		out := bytes.NewBuffer(plain.bytes)
		_, err = out.ReadFrom(io.LimitReader(r, int64(limit)+1))
		plain.bytes = out.Bytes()
		if closer, ok := r.(io.Closer); ok {
			closer.Close()
		}
	}
	switch {
	case err != nil:
		return status.Errorf(codes.Internal, "volleygrpc: cannot decompress the message: %v", err)
	case len(plain.bytes) > limit:
		return status.Errorf(codes.ResourceExhausted, "volleygrpc: decompressed, the message is past the limit of %d bytes", limit)
	}
	return unmarshal(c, plain.bytes, message)
}
