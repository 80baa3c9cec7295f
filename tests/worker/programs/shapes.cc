// Is only looked at, never run: C++ whose inlined functions need qualified names.
static volatile int sink;

namespace geometry
{
namespace
{
inline __attribute__((always_inline)) void record(int value)
{
	sink = value;
}
} // namespace

template <typename T> struct Square {
	T side;

	__attribute__((always_inline)) void measure() const
	{
		record(side * side);
	}

	__attribute__((noinline)) void draw(int times) const
	{
		for (int i = 0; i < times; i++)
			measure();
	}
};
} // namespace geometry

int main(int argc, char **)
{
	geometry::Square<int>{ argc }.draw(argc);
}
