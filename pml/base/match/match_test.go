package match

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The model is MPI's rule as written: two lists, each searched from its start.
func takes(receive, message Key) bool {
	return (receive.Source == Any || receive.Source == message.Source) && (receive.Tag == Any || receive.Tag == message.Tag)
}

func earliest(list []*Node[int], fits func(Key) bool) *Node[int] {
	if i := slices.IndexFunc(list, func(n *Node[int]) bool { return fits(n.Key) }); i >= 0 {
		return list[i]
	}
	return nil
}

func without(list []*Node[int], n *Node[int]) []*Node[int] {
	return slices.DeleteFunc(list, func(other *Node[int]) bool { return other == n })
}

func values(list []*Node[int]) (values []int) {
	for _, n := range list {
		values = append(values, n.Value)
	}
	return values
}

func TestAgainstANaiveModel(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		sources, tags, wildcards := 1+random.Int32N(6), 1+random.Int32N(80), random.Float64()/2
		if seed%4 == 0 {
			wildcards = 0
		}
		var posted Posted[int]
		var unexpected Unexpected[int]
		var receives, messages, spare []*Node[int]
		newNode := func(key Key, id int) *Node[int] { // nodes are reused, as ob1's are
			if len(spare) == 0 {
				return &Node[int]{Key: key, Value: id}
			}
			n := spare[0]
			spare, n.Key, n.Value = spare[1:], key, id
			return n
		}
		for step := range 3000 {
			key := Key{random.Int32N(sources), random.Int32N(tags)}
			receiving := 0.2 + 0.6*float64(step/500%2) // the queues swell and drain in turn
			switch dice := random.Float64(); {
			case dice < 0.05 && len(receives) > 0:
				n := receives[random.IntN(len(receives))]
				posted.Remove(n)
				receives, spare = without(receives, n), append(spare, n)
			case dice < 0.1 && len(messages) > 0:
				n := messages[random.IntN(len(messages))]
				unexpected.Remove(n)
				messages, spare = without(messages, n), append(spare, n)
			case random.Float64() < receiving:
				if random.Float64() < wildcards {
					key.Source = Any
				}
				if random.Float64() < wildcards {
					key.Tag = Any
				}
				n := earliest(messages, func(message Key) bool { return takes(key, message) })
				require.Same(t, n, unexpected.Find(key), "seed %d, step %d", seed, step)
				if n != nil {
					unexpected.Remove(n)
					messages, spare = without(messages, n), append(spare, n)
				} else {
					receives = append(receives, newNode(key, step))
					posted.Add(receives[len(receives)-1])
				}
			default:
				n := earliest(receives, func(receive Key) bool { return takes(receive, key) })
				require.Same(t, n, posted.Find(key), "seed %d, step %d", seed, step)
				require.Same(t, n, posted.Take(key), "seed %d, step %d", seed, step)
				if n != nil {
					receives, spare = without(receives, n), append(spare, n)
				} else {
					messages = append(messages, newNode(key, step))
					unexpected.Add(messages[len(messages)-1])
				}
			}
		}
		assert.Equal(t, values(receives), slices.Collect(posted.All()))
		assert.Equal(t, values(messages), slices.Collect(unexpected.All()))
	}
}

func reverse(q *Posted[int], nodes []Node[int]) {
	for i := range nodes {
		nodes[i].Key = Key{0, int32(i)}
		q.Add(&nodes[i])
	}
	for i := range slices.Backward(nodes) {
		q.Take(Key{0, int32(i)})
	}
}

func TestDeepQueuesDoNotAllocateOrKeepTheirPeak(t *testing.T) {
	var q Posted[int]
	nodes := make([]Node[int], 4*keptBuckets)
	assert.Zero(t, testing.AllocsPerRun(3, func() { reverse(&q, nodes[:4096]) }))
	reverse(&q, nodes)
	assert.True(t, q.Empty())
	assert.Empty(t, q.indexes[exact].buckets)
}

// Constant time means short probes, for the keys that programs really use.
func TestRegularKeysSpreadOut(t *testing.T) {
	for name, keyOf := range map[string]func(int32) Key{
		"tags":    func(i int32) Key { return Key{3, i} },
		"strided": func(i int32) Key { return Key{3, i << 8} },
		"sources": func(i int32) Key { return Key{i, 7} },
		"grid":    func(i int32) Key { return Key{i / 128, i % 128} },
	} {
		var index table[int]
		const keys = 1 << 14
		for i := range int32(keys) {
			index.add(&Node[int]{Key: keyOf(i)})
		}
		probes := 0
		for i := range int32(keys) {
			probes++
			for n := *index.bucket(keyOf(i)); n.Key != keyOf(i); n = n.place.chain {
				probes++
			}
		}
		assert.Less(t, probes, 4*keys, name)
	}
}

func BenchmarkReverseOrder(b *testing.B) {
	var q Posted[int]
	nodes := make([]Node[int], 4096)
	for b.Loop() {
		reverse(&q, nodes)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(nodes)), "ns/match")
}
