// Naps below each kind of C++ name.
#include <ctime>
#include <map>
#include <string>
#include <vector>

#define FRAME __attribute__((noinline))

namespace
{
FRAME void nap()
{
    timespec time = {0, 50000000};

    nanosleep(&time, nullptr);
}
} // namespace

namespace io
{
struct Reader {
    FRAME void operator()(int) const
    {
        nap();
    }
    FRAME bool operator<(const Reader &other) const
    {
        other(1);
        return true;
    }
};

template <typename T> FRAME std::vector<T> load(const T &)
{
    return std::vector<T>(Reader() < Reader());
}

template <typename T> struct Cache {
    FRAME Cache()
    {
        load(1);
    }
};
} // namespace io

int main()
{
    auto fill = [](const std::string &)
                    FRAME { io::Cache<std::map<std::string, std::vector<std::string>>> cache; };

    fill("");
}
