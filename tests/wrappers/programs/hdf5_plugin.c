/* Built once for each HDF5. The last two are tail calls, which return straight to whoever called.
 */
#include <hdf5.h>

hid_t create(const char *path)
{
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);

    return file < 0 ? -1 : file;
}

int open_files(void)
{
    return H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE);
}

int flush(hid_t file)
{
    return H5Fflush(file, H5F_SCOPE_LOCAL);
}

int finish(hid_t file)
{
    return H5Fclose(file);
}
