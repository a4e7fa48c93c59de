package volleygrpc

import (
	"bytes"
	"fmt"
	"reflect"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// A codec works on memory that is used again: it keeps neither b nor data.
type codec interface {
	append(b []byte, message any) ([]byte, error)
	parse(data []byte, message any) error
}

// registeredCodec returns nil if there is none. A program's own codec for "proto" replaces gRPC's, as in grpc-go.
func registeredCodec(subtype string) codec {
	if c := encoding.GetCodec(subtype); c != nil {
		return sliceCodec{c}
	}
	switch c := encoding.GetCodecV2(subtype); {
	case c == nil:
		return nil
	case subtype == protocodec.Name && packageOf(reflect.TypeOf(c)) == "google.golang.org/grpc/encoding/proto":
		return protoCodec{}
	default:
		return bufferCodec{c}
	}
}

func defaultCodec() codec { return registeredCodec(protocodec.Name) }

func packageOf(t reflect.Type) string { return pointee(t).PkgPath() }

// pointee returns t itself if that is no pointer.
func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// marshal appends message to b. A nil one is empty. Its error is a status.
func marshal(c codec, b []byte, message any) ([]byte, error) {
	if message == nil {
		return b, nil
	}
	longer, err := c.append(b, message)
	if err != nil {
		return b, status.Errorf(codes.Internal, "volleygrpc: cannot marshal the message: %v", err)
	}
	return longer, nil
}

// unmarshal's error is a status.
func unmarshal(c codec, data []byte, message any) error {
	if err := c.parse(data, message); err != nil {
		return status.Errorf(codes.Internal, "volleygrpc: cannot unmarshal the message: %v", err)
	}
	return nil
}

// A protoCodec does what gRPC's own does, without a buffer in between.
type protoCodec struct{}

func (protoCodec) append(b []byte, message any) ([]byte, error) {
	m, err := asProto(message)
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{}.MarshalAppend(b, m)
}

func (protoCodec) parse(data []byte, message any) error {
	m, err := asProto(message)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}

func asProto(message any) (proto.Message, error) {
	switch m := message.(type) {
	case proto.Message:
		return m, nil
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m), nil
	}
	return nil, fmt.Errorf("%T is not a proto.Message", message)
}

// A sliceMarshaler is what encoding.Codec and grpc.Codec have in common.
type sliceMarshaler interface {
	Marshal(message any) ([]byte, error)
	Unmarshal(data []byte, message any) error
}

// A sliceCodec and a bufferCodec give a program's codec a copy of the data, because it may keep that.
type (
	sliceCodec  struct{ sliceMarshaler }
	bufferCodec struct{ encoding.CodecV2 }
)

func (c sliceCodec) append(b []byte, message any) ([]byte, error) {
	data, err := c.Marshal(message)
	return append(b, data...), err
}

func (c sliceCodec) parse(data []byte, message any) error {
	return c.Unmarshal(bytes.Clone(data), message)
}

func (c bufferCodec) append(b []byte, message any) ([]byte, error) {
	data, err := c.Marshal(message)
	if err != nil {
		return nil, err
	}
	defer data.Free()
	for _, piece := range data {
		b = append(b, piece.ReadOnlyData()...)
	}
	return b, nil
}

func (c bufferCodec) parse(data []byte, message any) error {
	return c.Unmarshal(mem.BufferSlice{mem.SliceBuffer(bytes.Clone(data))}, message)
}
