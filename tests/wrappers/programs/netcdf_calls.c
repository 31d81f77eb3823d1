#include <netcdf.h>

int main(void)
{
    static float values[6][4];
    int file, dimensions[2], variable;

    return nc_create("data/f.nc", NC_NETCDF4, &file) || nc_def_dim(file, "y", 6, &dimensions[0]) ||
           nc_def_dim(file, "x", 4, &dimensions[1]) ||
           nc_def_var(file, "heat", NC_FLOAT, 2, dimensions, &variable) ||
           nc_def_var_chunking(file, variable, NC_CHUNKED, (const size_t[]){3, 2}) ||
           nc_put_var_float(file, variable, *values) || nc_close(file);
}
