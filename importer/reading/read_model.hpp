#pragma once
#include "importer/graph/graph.hpp"

namespace braze::importer {

Model read_model(const std::filesystem::path& path, Device device);

}  // namespace braze::importer
